from tunnelmap.cli import main

raise SystemExit(main())
