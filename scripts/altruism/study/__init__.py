"""From the config to a study's scenarios, cells, datasets and fits."""
