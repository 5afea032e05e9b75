dataset_name: papers
node_data:
- {file_name: papers.csv, ntype: paper}
- {file_name: authors.csv, ntype: author, node_id_field: key}
edge_data:
- {file_name: cites.csv, etype: [paper, cites, paper]}
- file_name: writes.csv
  etype: [author, writes, paper]
  src_id_field: a
  dst_id_field: p
