"""A package, so that its browser and its servers end with its tests: Playwright keeps an event loop running."""
