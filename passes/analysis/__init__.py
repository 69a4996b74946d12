"""Facts about a module that several passes need. An analysis changes nothing."""
