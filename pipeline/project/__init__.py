"""Creates, audits and upgrades projects."""
