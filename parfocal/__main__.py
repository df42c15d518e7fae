from parfocal.cli import main

raise SystemExit(main())
