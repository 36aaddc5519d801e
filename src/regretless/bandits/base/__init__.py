"""The base classes of the methods: their public interface, their options and their state."""
