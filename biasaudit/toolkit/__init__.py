"""Code that several plugins share. They reach it through biasaudit.api."""
