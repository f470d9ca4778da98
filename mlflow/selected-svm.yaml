# "Feature Analysis and Automatic Identification of Leukemic Lineage Blast Cells and Reactive Lymphoid Cells from
# Peripheral Blood Cell Images", tables 2 and 5. With lymphoblasts of your own, make the classes
# [reactive_lymphocyte, lymphoblast, myeloblast].
name: selected-svm
method: selected-svm
labels: hopkins
classes: [reactive_lymphocyte, blast]
per_class: 200
only: train
folds: 10
runs:
  - {name: "1: all features, linear", selector: none, estimator: linear-svm}
  - {name: "2: geometric, RBF", selector: none, features: [geometric]}
  - {name: "3: colour and texture, linear", selector: none, estimator: linear-svm, features: [colour_texture]}
  - {name: "4: 60 of all, RBF"}
  - {name: "5: 60 of colour and texture, RBF", features: [colour_texture]}
  - {name: new patients, only: null, folds: null}
