"""What Cluster API clusters share on both clouds."""
