import os
import tempfile

# CrewAI writes a key under the user's data folder, and asks about tracing on its first run.
_storage = tempfile.TemporaryDirectory(ignore_cleanup_errors=True)
os.environ.update(CREWAI_TESTING="true", CREWAI_STORAGE_DIR=_storage.name, XDG_DATA_HOME=_storage.name)
