"""The commands. Each imports the rest only once it knows that there is work to do."""
