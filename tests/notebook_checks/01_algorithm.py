# The generation made by hand is the library's.
assert [one.fitness for one in stepped.population] == [one.fitness for one in population]

# The random start covers the actions, and the untrained actors do not.
assert actions[: settings.random_steps].std() > 0.5 > 2 * actions[settings.random_steps :].std()

# The default distillation works, and the constant rate does harm after add_nodes.
left = ends["last ten"] / ends["first update"]
assert (left[:, "linear"] < 0.1).all() and left["add_nodes", "constant"] > 1, left

# The population learns.
assert median > np.median([one.fitness for one in parents]) + 500
