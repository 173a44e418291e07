"""What `data suspects` needs from runs and models. The scoring is in selection/suspects/."""
