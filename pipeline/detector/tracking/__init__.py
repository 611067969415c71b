"""What `update` remembers about each entity, in tables of fixed size."""
