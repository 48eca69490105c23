"""The bundled plugins. Each uses only `biasaudit.api`, as anyone else's would."""
