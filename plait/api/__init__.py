"""What `import plait` offers."""
