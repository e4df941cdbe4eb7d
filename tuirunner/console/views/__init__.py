"""What fills the screen between the header and the footer."""
