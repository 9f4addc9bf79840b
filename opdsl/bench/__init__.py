"""Times ops against the memory floor."""
