"""What fills the screen between the bars. All but the job list are imported when first shown."""
