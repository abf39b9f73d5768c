"""Times Graftwork beside its peers and beside cp and memcpy. Run it with `make bench`."""
