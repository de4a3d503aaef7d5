# The drone learns, and its flights are the episodes that evaluate played.
assert result.curve.test_return.iloc[-1] > -20 > result.curve.test_return.iloc[0]
assert np.median([np.linalg.norm(path[-1]) for path in flights]) < 0.4
assert np.allclose(returns[:12], [-np.linalg.norm(path[1:], axis=1).sum() for path in flights])

assert frugal.status == "stopped"
assert np.allclose(policy(observation), policy.to_torch()(flat).detach(), atol=1e-5)
