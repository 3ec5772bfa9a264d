"""`convert`. A module is traced once for each kind of call, and the engine replays that trace."""
