assert parent_return > 3000

# Growth changes the actions, and the default distillation undoes much of that.
default, medians = "SGD, 0.1 to 0 (default)", growth.groupby(["operator", "treatment"]).median()
nodes, layer = medians.loc["add_nodes"], medians.loc["add_layer"]
assert layer["return"]["no distillation"] < 0.1 * parent_return < 0.8 * parent_return < nodes["return"][default]
assert layer.action_change[default] < layer.action_change["no distillation"] / 2, layer
assert nodes.action_change[default] < nodes.action_change[["no distillation", "SGD, constant 0.1"]].min(), nodes

# The falling rate helps every deep critic, and the constant one harms some.
assert ratios.linear.max() < 1 < ratios.constant.max() and ratios.linear.median() < 0.2, ratios

moved = noise.groupby("treatment").action_change.median()
assert moved["safe (default)"] < moved[["Gaussian, SD 0.1", "Gaussian, as long as safe"]].min() / 2, moved

# Both operators have their three seeds, and the runs learn.
assert comparison.effects.query("task != 'all'")[["seeds", "baseline_seeds"]].to_numpy().tolist() == [[3, 3]]
tests = acn_lib.load_runs(folder.name).groupby(["variant", "seed"]).test_return
assert tests.ngroups == 6 and tests.last().mean() > tests.first().mean() + 300
