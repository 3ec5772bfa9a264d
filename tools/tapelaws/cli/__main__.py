from tapelaws.cli.main import main

raise SystemExit(main())
