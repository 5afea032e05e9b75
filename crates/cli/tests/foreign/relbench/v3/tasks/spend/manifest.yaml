name: spend
kind: forecast
task_type: regression
entity_table: users
entity_col: user
target_col: spend
time_col: time
timedelta: 2 days
remove_columns: [[users, secret]]
manifest_version: 1
