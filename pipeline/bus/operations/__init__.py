"""Setting up a namespace, running its workers, and watching them."""
