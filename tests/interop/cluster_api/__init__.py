"""regiond against the real Cluster API, its OpenStack provider and the cloud controller."""
