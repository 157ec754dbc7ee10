"""Keep a store small without asking: the policy, the run, its log and its schedule."""
