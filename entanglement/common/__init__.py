"""Plumbing that both packages share: errors, output, workers, devices and command options."""
