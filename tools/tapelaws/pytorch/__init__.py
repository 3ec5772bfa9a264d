"""The one way in from PyTorch: a function of its tensors is read as a function of ours."""
