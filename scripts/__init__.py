"""The `sniffst` command line, installed as `sniffst_cli`."""
