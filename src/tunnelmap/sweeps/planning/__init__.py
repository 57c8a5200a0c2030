"""From a sweep's settings to the jobs that its study still lacks."""
