"""Which predictions should a person look at, and how often are the rest wrong?"""
