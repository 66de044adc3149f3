# Use the partition table that was exported with the model. A path in sdkconfig would persist after
# a change of task, so this overrides the path that ESP-IDF has derived from sdkconfig.
set(PARTITION_CSV_PATH "${tinyml_model_directory}/partitions.csv")
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS "${PARTITION_CSV_PATH}")
