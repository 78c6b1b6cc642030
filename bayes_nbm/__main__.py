from bayes_nbm.cli import main

raise SystemExit(main())
