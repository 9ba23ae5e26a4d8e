"""The routes, by subject. Any account may call those that name no role."""
