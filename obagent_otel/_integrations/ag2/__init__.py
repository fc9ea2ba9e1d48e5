"""Records AG2 agents, through the hooks that AG2 offers to plug-ins."""
