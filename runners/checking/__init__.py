"""The checks that our algorithms pass, for authors to run on theirs."""
