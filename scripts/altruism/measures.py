"""The measures of a replicate."""

TRAJECTORY_MEASURES = ("mean_donation", "mean_aspiration", "spread")  # along each trajectory
NETWORK_MEASURES = ("edge_correlation", "idle_share")  # of each replicate on a network
