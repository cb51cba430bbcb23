libtacit_a_SOURCES += \
    runtime/io/anndata.c \
    runtime/io/argument.c runtime/io/argument.h \
    runtime/io/bind.c runtime/io/bind.h \
    runtime/io/cell.c runtime/io/cell.h \
    runtime/io/channels.c runtime/io/channels.h \
    runtime/io/csv.c \
    runtime/io/dataset.c runtime/io/dataset.h \
    runtime/io/dialect.c runtime/io/dialect.h \
    runtime/io/durable.c runtime/io/durable.h \
    runtime/io/extend.c \
    runtime/io/file.c runtime/io/file.h \
    runtime/io/hdf5.c runtime/io/hdf5_tree.h \
    runtime/io/hdf5_node.c runtime/io/hdf5_node.h \
    runtime/io/header.c runtime/io/header.h \
    runtime/io/holdout.c runtime/io/holdout.h \
    runtime/io/interval.c runtime/io/interval.h \
    runtime/io/json.c \
    runtime/io/zip_output.c runtime/io/zip_output.h \
    runtime/io/labels.c runtime/io/labels.h \
    runtime/io/layout.c runtime/io/layout.h \
    runtime/io/market.c \
    runtime/io/matlab.c runtime/io/matlab.h runtime/io/matlab_check.c runtime/io/matlab_hdf5.c \
    runtime/io/netcdf.c \
    runtime/io/npy.c runtime/io/npy.h \
    runtime/io/npz.c runtime/io/npz.h \
    runtime/io/numbering.c runtime/io/numbering.h \
    runtime/io/nwb.c \
    runtime/io/recording.c runtime/io/recording.h \
    runtime/io/result.h \
    runtime/io/runs.c runtime/io/runs.h \
    runtime/io/sheet.c runtime/io/sheet.h \
    runtime/io/sparse.c runtime/io/sparse.h \
    runtime/io/spikes.c runtime/io/spikes.h \
    runtime/io/store.c runtime/io/store.h \
    runtime/io/subset.c runtime/io/subset.h \
    runtime/io/supply.c runtime/io/supply.h \
    runtime/io/values.c runtime/io/values.h \
    runtime/io/view.c runtime/io/view.h
check_PROGRAMS += tests/unit/bind tests/unit/csv tests/unit/npy
