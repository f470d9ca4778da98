# "Leukemia diagnosis in blood slides using transfer learning in CNNs and SVM for classification".
# hopkins's train images are cut smaller than its val images, which a method of whole images would take for a
# difference in size, so runs with single cells are cross-validated within train.
name: transfer-svm
method: transfer-svm
backbones: [vgg16.tv_in1k, resnet18.a1_in1k, resnet50.a1_in1k]
runs:
  - &fields
    name: fields, joined, 1000 features
    labels: tehran
    classes: {benign: [benign], leukaemic: [early, pre, pro]}
  - {<<: *fields, name: "fields, joined, 100 features", select: 100}
  - {<<: *fields, name: "fields, joined, all features", selector: none}
  - {<<: *fields, name: "fields, vgg16", backbones: [vgg16.tv_in1k]}
  - {<<: *fields, name: "fields, resnet18", backbones: [resnet18.a1_in1k]}
  - {<<: *fields, name: "fields, resnet50", backbones: [resnet50.a1_in1k]}
  - {<<: *fields, name: "fields, nearest neighbours", estimator: knn}
  - {<<: *fields, name: "fields, MLP", estimator: mlp}
  - {<<: *fields, name: "fields, random forest", estimator: forest}
  - &cells
    name: cells, joined, 1000 features
    labels: hopkins
    classes: {benign: [lymphocyte], leukaemic: [blast]}
    per_class: 100
    only: train
    folds: 5
  - {<<: *cells, name: "cells, joined, 100 features", select: 100}
  - {<<: *cells, name: "cells, joined, all features", selector: none}
  - {<<: *cells, name: "cells, vgg16", backbones: [vgg16.tv_in1k]}
  - {<<: *cells, name: "cells, resnet18", backbones: [resnet18.a1_in1k]}
  - {<<: *cells, name: "cells, resnet50", backbones: [resnet50.a1_in1k]}
  - {<<: *cells, name: "cells, nearest neighbours", estimator: knn}
  - {<<: *cells, name: "cells, MLP", estimator: mlp}
  - {<<: *cells, name: "cells, random forest", estimator: forest}
  - &mixed
    name: mixed, joined, 1000 features
    labels: [tehran, hopkins]
    classes: {benign: [benign, lymphocyte], leukaemic: [early, pre, pro, blast]}
    per_class: 100
    only: train
    folds: 5
  - {<<: *mixed, name: "mixed, joined, 100 features", select: 100}
  - {<<: *mixed, name: "mixed, joined, all features", selector: none}
  - {<<: *mixed, name: "mixed, vgg16", backbones: [vgg16.tv_in1k]}
  - {<<: *mixed, name: "mixed, resnet18", backbones: [resnet18.a1_in1k]}
  - {<<: *mixed, name: "mixed, resnet50", backbones: [resnet50.a1_in1k]}
  - {<<: *mixed, name: "mixed, nearest neighbours", estimator: knn}
  - {<<: *mixed, name: "mixed, MLP", estimator: mlp}
  - {<<: *mixed, name: "mixed, random forest", estimator: forest}
