name: shop
manifest_version: 1
val_timestamp: '2010-01-07'
test_timestamp: '2010-01-09'
tables:
  orders: {pkey: null, time_col: placed, fkeys: {user: users}}
  users: {pkey: user, time_col: null, fkeys: {}}
