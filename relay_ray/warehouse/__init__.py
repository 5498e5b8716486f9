"""The engines that dbt builds in, and the dbt runner."""
