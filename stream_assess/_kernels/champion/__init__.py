"""Changing the champion, and watching the tolerance, on sequential evidence."""
