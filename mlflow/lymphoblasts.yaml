# Lymphoblasts against normal lymphoid cells, for the papers that were written about them.
# cnmc has ten subjects, and its normal cells come from two, so each of two folds has one of those.
name: lymphoblasts
labels: cnmc
folds: 2
per_class: 100
runs:
  - {method: texture-svm}
  - {method: selected-svm}
  - {method: fine-tune}
  - {method: transfer-svm}
