"""The formats in which stages store their results. They hold no computation."""
