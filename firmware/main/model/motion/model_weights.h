/* Generated from models/motion/. Do not edit: run `make headers` or `dvc repro`. */
/* Weights and layer parameters. Only model.c includes this file. */

/* input: 94 x 1 x 4 */
static const tinyml_copy copy_0 TINYML_HOT = {
    .input = {0, 4, 1, 2147483647, 0, 1, 1, 1},
    .output = {224, 16, 4, 2147483647, 0, 1, 1, 1},
    .run_count = 1,
    .run_bytes = 4,
    .source_stride_bytes = 4,
    .destination_stride_bytes = 4,
    .tap_stride_bytes = 0,
};

/* stem: 46 x 1 x 16 */
static const int32_t conv_1_bias[] TINYML_ALIGNED TINYML_HOT = {
    -696, 153, 2255, 35, 3480, 3169, 263, 4453, -1307, 2589, -1166, 2854, -913, -330, 2653, 4933
};
static const int32_t conv_1_multiplier[] TINYML_ALIGNED TINYML_HOT = {
    1624922977, 1606168932, 1322967780, 1131629173, 1903210335, 1079006566, 1281032067, 1127816541,
    1947167724, 1518409546, 1340073632, 1950188050, 1666550712, 1435242822, 1814047157, 1835547223
};
static const int8_t conv_1_shift[] TINYML_ALIGNED TINYML_HOT = {
    -6, -6, -6, -5, -7, -6, -6, -6, -6, -6, -5, -7, -6, -5, -7, -7
};
static const int8_t conv_1_simd_shifts[] TINYML_ALIGNED TINYML_HOT = {
    4
};
static const uint8_t conv_1_lane_factors[] TINYML_ALIGNED TINYML_HOT = {
    64, 64, 64, 128, 32, 64, 64, 64, 64, 64, 128, 32, 64, 128, 32, 32
};
static const int8_t conv_1_weights[] TINYML_ALIGNED TINYML_HOT = {
    -127, -92, -3, 127, -53, -31, 40, 14, -67, -75, -4, -79, 34, -60, -108, 123, 65, 22, -117, -8,
    -25, 83, -16, -127, -79, -101, -8, 31, -86, -38, -32, -79, -26, -125, -95, -34, 91, 20, -91,
    -33, -49, -15, -38, -106, 59, -60, -49, -92, -126, -24, -69, -49, -72, -127, -80, -76, -19, -54,
    -35, -90, 35, 127, 26, -127, 16, -30, -69, 21, -38, -65, -31, -31, -7, 12, -3, -78, -69, 2, -38,
    45, 58, 48, -88, -17, 18, -17, 27, -102, -4, -51, 0, 22, -32, 3, -27, -48, -48, -70, 2, -1, 127,
    48, -127, -44, 38, 46, -44, -51, -70, 16, -35, -5, 30, 30, 48, -42, -4, -70, -58, 32, 127, 37,
    -37, -127, 127, -15, 82, -69, 35, 30, -39, -4, -65, -78, -15, -45, -19, -61, -15, -53, 24, 8,
    -101, 48, 69, 27, 127, 22, 57, 13, -12, -125, 14, -87, -19, -23, -93, -19, -67, -23, -75, -30,
    -102, 13, 60, 17, -127, -64, 51, 81, -6, 20, -34, 0, -33, -55, 15, 7, -69, -3, -21, -39, 28, 28,
    70, 28, 58, -50, 39, -17, 41, 10, 2, 29, -61, -11, -87, -9, -39, -121, 35, 7, 9, -46, -46, -13,
    -105, 101, 40, -57, -22, 15, 14, 19, -21, -44, -45, -127, -24, 78, -25, 18, -127, -40, -75,
    -127, -29, 15, -6, -113, -73, -51, 81, 0, -24, 46, -16, -76, -3, -53, -25, -59, 45, 103, -122,
    -21, 118, 13, -26, 78, 127, 64, 19, -55, -78, 28, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0,
    0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0
};
static const tinyml_conv conv_1 TINYML_HOT = {
    .filter.input = {224, 16, 4, 2147483647, 0, 2, 4, 1},
    .filter.output = {288, 16, 4, 2147483647, 0, 1, 1, 1},
    .filter.position_count = 1,
    .filter.channel_count = 16,
    .filter.group_count = 1,
    .filter.input_stride_bytes = 0,
    .filter.scratch_offset = 0,
    .filter.accumulator_offset = 64,
    .filter.batch_size = 1,
    .filter.requantization.bias = conv_1_bias,
    .filter.requantization.multiplier = conv_1_multiplier,
    .filter.requantization.shift = conv_1_shift,
    .filter.requantization.output_range = {-128, -128, 127},
    .filter.requantization.is_wide = false,
    .filter.requantization.needs_clamp = false,
    .filter.requantization.simd_shifts = conv_1_simd_shifts,
    .filter.requantization.lane_factors = conv_1_lane_factors,
    .weights = conv_1_weights,
    .patch_bytes = 16,
    .chunk_bytes = 4,
    .chunk_count = 1,
    .interleave_count = 4,
    .use_zip = true,
};

/* halve1.time: 22 x 1 x 16 */
static const int32_t depthwise_2_bias[] TINYML_ALIGNED TINYML_HOT = {
    -24581, 46081, -3399, -9532, -30147, 11254, -23124, 38497, -21436, -41180, -40614, -63267,
    15084, 21658, 30279, -24572
};
static const int32_t depthwise_2_multiplier[] TINYML_ALIGNED TINYML_HOT = {
    1990861891, 1216304476, 1457445286, 1645466102, 1287915799, 1785462327, 1964518989, 2009532750,
    1474816586, 1693025278, 1418579274, 1205189112, 1697970811, 1557937871, 1963001357, 1263220798
};
static const int8_t depthwise_2_shift[] TINYML_ALIGNED TINYML_HOT = {
    -8, -8, -8, -8, -7, -8, -8, -8, -8, -8, -8, -8, -8, -8, -8, -7
};
static const int8_t depthwise_2_simd_shifts[] TINYML_ALIGNED TINYML_HOT = {
    6
};
static const uint8_t depthwise_2_lane_factors[] TINYML_ALIGNED TINYML_HOT = {
    64, 64, 64, 64, 128, 64, 64, 64, 64, 64, 64, 64, 64, 64, 64, 128
};
static const int8_t depthwise_2_weights[] TINYML_ALIGNED TINYML_HOT = {
    -127, -14, 127, 127, -97, 127, -29, 72, -68, -11, 64, -127, 1, 127, 93, -127, 33, 127, -60, 37,
    17, -126, -127, 127, -67, -46, -127, 1, -127, 47, -7, -72, -33, 113, -39, -117, -76, -70, -120,
    -6, -127, -64, -1, -127, 3, -64, 73, -10, -52, 127, 122, -117, -127, 15, 39, 76, 40, -127, -110,
    -44, 65, -35, 127, -55, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0,
    0, 0, 0, 0, 0, 0, 0, 0
};
static const tinyml_depthwise depthwise_2 TINYML_HOT = {
    .filter.input = {288, 16, 4, 2147483647, 0, 2, 4, 1},
    .filter.output = {512, 16, 1, 2147483647, 0, 1, 1, 1},
    .filter.position_count = 1,
    .filter.channel_count = 16,
    .filter.group_count = 1,
    .filter.input_stride_bytes = 16,
    .filter.scratch_offset = 0,
    .filter.accumulator_offset = 16,
    .filter.batch_size = 1,
    .filter.requantization.bias = depthwise_2_bias,
    .filter.requantization.multiplier = depthwise_2_multiplier,
    .filter.requantization.shift = depthwise_2_shift,
    .filter.requantization.output_range = {4, -128, 127},
    .filter.requantization.is_wide = false,
    .filter.requantization.needs_clamp = false,
    .filter.requantization.simd_shifts = depthwise_2_simd_shifts,
    .filter.requantization.lane_factors = depthwise_2_lane_factors,
    .weights = depthwise_2_weights,
    .weight_stride_bytes = 16,
    .kernel_width = 1,
    .dilation_bytes = 16,
};

/* halve1.mix: 22 x 1 x 16 */
static const int32_t conv_3_bias[] TINYML_ALIGNED TINYML_HOT = {
    -3235, 5708, 2986, 1618, -92, 4942, -2501, 5447, -19865, 6923, -18921, -7722, 14150, 4493, 3710,
    -1155
};
static const int32_t conv_3_multiplier[] TINYML_ALIGNED TINYML_HOT = {
    1696105465, 1442479394, 1594134650, 1227337507, 1291543346, 1797975489, 1472973240, 2046064905,
    1145637715, 2074139743, 1844222569, 1574390140, 1923827695, 1431627208, 1079069656, 1495081220
};
static const int8_t conv_3_shift[] TINYML_ALIGNED TINYML_HOT = {
    -6, -6, -6, -5, -6, -6, -6, -6, -6, -6, -6, -6, -6, -6, -5, -6
};
static const int8_t conv_3_simd_shifts[] TINYML_ALIGNED TINYML_HOT = {
    4
};
static const uint8_t conv_3_lane_factors[] TINYML_ALIGNED TINYML_HOT = {
    64, 64, 64, 128, 64, 64, 64, 64, 64, 64, 64, 64, 64, 64, 128, 64
};
static const int8_t conv_3_weights[] TINYML_ALIGNED TINYML_HOT = {
    46, 110, -22, 47, 25, 38, 38, 1, 110, -40, 3, 19, 38, -75, 73, 21, -38, -14, 27, 4, -100, -38,
    -8, -1, -127, -84, -76, 27, -5, 127, -1, -42, 36, -59, -35, -19, 5, 43, -6, -18, 34, 50, 34, 35,
    -25, 107, 30, 10, -118, 127, 10, -50, -45, 127, -66, 127, -104, -54, -78, -44, 76, -18, 127,
    127, 9, 15, -7, -103, -75, 12, 113, 4, -19, 17, 15, -19, -21, 48, 32, -4, 13, -89, -16, -16,
    -27, 1, 26, 47, 94, -48, -59, 18, -55, -22, 24, -29, -20, -16, 22, -3, 105, -45, 127, 30, 17,
    50, 69, 65, 84, 24, 54, 52, 80, -72, 41, -34, 127, -9, -12, 24, 82, 77, 58, 18, -112, 18, 127,
    72, -127, 68, 91, 7, 26, 14, 39, 51, 44, -81, 72, 16, 80, 17, -19, 27, -9, 14, 10, -64, -54, 75,
    -78, -26, -122, -5, -59, -41, 127, 74, 75, -83, -88, -31, 40, -127, -8, -109, -1, 38, 4, -2,
    -87, 3, 64, 31, 62, -59, -4, -42, 118, 110, -43, 38, 105, 78, -50, -15, -127, 22, -10, 12, 37,
    49, 8, -91, 41, -54, -29, 0, -8, -27, 46, 1, 61, 19, -58, -3, -31, -39, -61, 74, 27, 63, -83,
    -42, 81, -76, 66, -127, 4, 73, 79, 38, 55, 63, -33, 121, -127, -86, 66, 29, 27, 22, -106, -42,
    -87, 127, 78, 85, -53, 61, 59, -14, 3, 19, -113, -2, -46, 6, 102, 41, 82, 86, -54, 26, 28, -74,
    0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0
};
static const tinyml_conv conv_3 TINYML_HOT = {
    .filter.input = {512, 16, 1, 2147483647, 0, 1, 1, 1},
    .filter.output = {352, 16, 4, 2147483647, 0, 1, 1, 1},
    .filter.position_count = 1,
    .filter.channel_count = 16,
    .filter.group_count = 1,
    .filter.input_stride_bytes = 0,
    .filter.scratch_offset = 0,
    .filter.accumulator_offset = 0,
    .filter.batch_size = 1,
    .filter.requantization.bias = conv_3_bias,
    .filter.requantization.multiplier = conv_3_multiplier,
    .filter.requantization.shift = conv_3_shift,
    .filter.requantization.output_range = {-128, -128, 127},
    .filter.requantization.is_wide = false,
    .filter.requantization.needs_clamp = false,
    .filter.requantization.simd_shifts = conv_3_simd_shifts,
    .filter.requantization.lane_factors = conv_3_lane_factors,
    .weights = conv_3_weights,
    .patch_bytes = 16,
    .chunk_bytes = 0,
    .chunk_count = 0,
    .interleave_count = 0,
    .use_zip = false,
};

/* halve2.time: 10 x 1 x 16 */
static const int32_t depthwise_4_bias[] TINYML_ALIGNED TINYML_HOT = {
    33780, 46460, -45512, -29526, -54440, 28769, 55790, -22292, -22900, 33390, 36954, -30980,
    -18553, 31663, -45969, -33639
};
static const int32_t depthwise_4_multiplier[] TINYML_ALIGNED TINYML_HOT = {
    1139622482, 1589074441, 1967694674, 2138568962, 1480242023, 1637765238, 1465752186, 1622573437,
    1183757743, 1098258763, 1805886768, 1562772975, 1716770770, 1500874617, 1507093367, 1603933079
};
static const int8_t depthwise_4_shift[] TINYML_ALIGNED TINYML_HOT = {
    -8, -8, -8, -9, -8, -8, -8, -8, -7, -8, -8, -8, -8, -8, -8, -8
};
static const int8_t depthwise_4_simd_shifts[] TINYML_ALIGNED TINYML_HOT = {
    6
};
static const uint8_t depthwise_4_lane_factors[] TINYML_ALIGNED TINYML_HOT = {
    64, 64, 64, 32, 64, 64, 64, 64, 128, 64, 64, 64, 64, 64, 64, 64
};
static const int8_t depthwise_4_weights[] TINYML_ALIGNED TINYML_HOT = {
    -90, -10, -127, -127, -112, 92, 69, -63, -80, -115, 127, -76, -127, -30, -127, 30, 127, 82,
    -105, -114, -94, -23, 52, 107, -127, 10, 93, -127, -14, 127, -42, -102, 126, 127, -82, -1, -77,
    73, 127, 13, 94, 124, 120, -92, 45, -58, 35, -127, 114, 88, 7, -102, -127, 127, 101, -127, -70,
    127, 22, -22, 22, 111, -88, -58, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0,
    0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0
};
static const tinyml_depthwise depthwise_4 TINYML_HOT = {
    .filter.input = {352, 16, 4, 2147483647, 0, 2, 4, 1},
    .filter.output = {528, 16, 1, 2147483647, 0, 1, 1, 1},
    .filter.position_count = 1,
    .filter.channel_count = 16,
    .filter.group_count = 1,
    .filter.input_stride_bytes = 16,
    .filter.scratch_offset = 0,
    .filter.accumulator_offset = 16,
    .filter.batch_size = 1,
    .filter.requantization.bias = depthwise_4_bias,
    .filter.requantization.multiplier = depthwise_4_multiplier,
    .filter.requantization.shift = depthwise_4_shift,
    .filter.requantization.output_range = {-6, -128, 127},
    .filter.requantization.is_wide = false,
    .filter.requantization.needs_clamp = false,
    .filter.requantization.simd_shifts = depthwise_4_simd_shifts,
    .filter.requantization.lane_factors = depthwise_4_lane_factors,
    .weights = depthwise_4_weights,
    .weight_stride_bytes = 16,
    .kernel_width = 1,
    .dilation_bytes = 16,
};

/* halve2.mix: 10 x 1 x 16 */
static const int32_t conv_5_bias[] TINYML_ALIGNED TINYML_HOT = {
    -15691, -1316, 228, 6789, -15632, -10225, 9104, 4587, 2612, 12721, 8107, -1049, 6087, 5060,
    1407, 13569
};
static const int32_t conv_5_multiplier[] TINYML_ALIGNED TINYML_HOT = {
    1197623764, 1556191336, 1997457388, 1397697423, 2041089004, 1278979583, 2068862884, 1251742021,
    2121944011, 1715262501, 1088246430, 2141665318, 1154995808, 2070882642, 2039472022, 1684615142
};
static const int8_t conv_5_shift[] TINYML_ALIGNED TINYML_HOT = {
    -5, -6, -6, -6, -6, -5, -6, -5, -6, -6, -5, -6, -5, -6, -6, -6
};
static const int8_t conv_5_simd_shifts[] TINYML_ALIGNED TINYML_HOT = {
    4
};
static const uint8_t conv_5_lane_factors[] TINYML_ALIGNED TINYML_HOT = {
    128, 64, 64, 64, 64, 128, 64, 128, 64, 64, 128, 64, 128, 64, 64, 64
};
static const int8_t conv_5_weights[] TINYML_ALIGNED TINYML_HOT = {
    31, 127, 55, 11, -3, -101, 2, -55, 55, 25, -52, -23, -16, -4, -106, -31, 75, 84, -53, -127, 5,
    96, 2, 14, -14, 11, -127, 127, -11, -117, -68, 55, -67, 26, 127, -10, -40, 95, 127, -3, 54, 114,
    -24, 49, -24, -9, -69, 42, 9, 14, 66, -4, 127, 36, 28, -9, 28, -24, -8, -7, 2, -3, 8, 14, 22,
    118, -27, 90, -102, 66, 17, 81, 127, 6, 29, -127, 40, -35, 3, 127, -50, 48, 31, -15, 5, 30, -9,
    5, -18, -69, -50, -15, -53, -29, -47, 25, 127, 76, 29, -11, 66, 113, -43, -127, -41, -12, -66,
    10, -127, -127, 76, -2, -31, -51, -80, -77, -11, -57, -59, -21, -70, 117, 19, 27, 26, -3, -33,
    79, 14, -63, -50, 5, -11, -19, -21, -12, 16, 7, -8, 15, -18, -12, 5, -10, 74, -33, 43, 20, 107,
    31, 8, -34, 3, 127, -12, -23, 15, 1, -86, -52, -34, -12, 45, 10, 16, 18, 21, 9, 40, 9, -27, 34,
    2, -5, -7, 11, 4, 27, 106, 55, 92, 34, -64, 50, 36, -39, 23, -12, 75, 94, -127, 103, -27, -36,
    -55, 53, 1, -60, -50, 31, -36, -12, 65, -36, -10, 6, -11, 99, -58, -29, -67, -10, -12, -127,
    -45, -1, -35, -13, -16, -29, -15, 26, -1, 6, 14, 24, -26, -28, -20, -119, 20, -52, -55, 26, -64,
    30, 2, -13, 51, -2, -62, 12, -3, 83, -48, -32, 29, -65, -1, 28, 78, 53, -13, -26, 99, -35, 0, 0,
    0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0
};
static const tinyml_conv conv_5 TINYML_HOT = {
    .filter.input = {528, 16, 1, 2147483647, 0, 1, 1, 1},
    .filter.output = {416, 16, 3, 2147483647, 0, 1, 1, 1},
    .filter.position_count = 1,
    .filter.channel_count = 16,
    .filter.group_count = 1,
    .filter.input_stride_bytes = 0,
    .filter.scratch_offset = 0,
    .filter.accumulator_offset = 0,
    .filter.batch_size = 1,
    .filter.requantization.bias = conv_5_bias,
    .filter.requantization.multiplier = conv_5_multiplier,
    .filter.requantization.shift = conv_5_shift,
    .filter.requantization.output_range = {-128, -128, 127},
    .filter.requantization.is_wide = false,
    .filter.requantization.needs_clamp = false,
    .filter.requantization.simd_shifts = conv_5_simd_shifts,
    .filter.requantization.lane_factors = conv_5_lane_factors,
    .weights = conv_5_weights,
    .patch_bytes = 16,
    .chunk_bytes = 0,
    .chunk_count = 0,
    .interleave_count = 0,
    .use_zip = false,
};

/* block1.body.time: 8 x 1 x 16 */
static const int32_t depthwise_6_bias[] TINYML_ALIGNED TINYML_HOT = {
    42432, -3141, 9583, 2411, -37862, -54465, -21252, -52127, -19160, -37531, -36456, 21014, -8154,
    33995, 26921, 37107
};
static const int32_t depthwise_6_multiplier[] TINYML_ALIGNED TINYML_HOT = {
    1260337777, 1849317807, 2014761206, 1695820887, 1358927871, 1289110894, 1542942188, 1331149419,
    2079646190, 2030067605, 1941140359, 1740331436, 1153515008, 1912112205, 1833973005, 2015476896
};
static const int8_t depthwise_6_shift[] TINYML_ALIGNED TINYML_HOT = {
    -8, -8, -8, -8, -8, -9, -8, -8, -8, -9, -8, -8, -7, -8, -8, -9
};
static const int8_t depthwise_6_simd_shifts[] TINYML_ALIGNED TINYML_HOT = {
    6
};
static const uint8_t depthwise_6_lane_factors[] TINYML_ALIGNED TINYML_HOT = {
    64, 64, 64, 64, 64, 32, 64, 64, 64, 32, 64, 64, 128, 64, 64, 32
};
static const int8_t depthwise_6_weights[] TINYML_ALIGNED TINYML_HOT = {
    68, -127, 127, -112, 29, 127, -127, -97, -127, 45, -3, 76, -127, -19, 72, 127, 45, -126, 76,
    127, -115, -109, -111, -78, -83, -6, -26, 127, 19, 59, 0, -106, 127, 59, 62, -122, -127, 42, 23,
    -127, 23, -127, -127, -41, 98, 127, 127, 48, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0,
    0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0
};
static const tinyml_depthwise depthwise_6 TINYML_HOT = {
    .filter.input = {416, 16, 3, 2147483647, 0, 1, 3, 1},
    .filter.output = {544, 16, 1, 2147483647, 0, 1, 1, 1},
    .filter.position_count = 1,
    .filter.channel_count = 16,
    .filter.group_count = 1,
    .filter.input_stride_bytes = 16,
    .filter.scratch_offset = 0,
    .filter.accumulator_offset = 16,
    .filter.batch_size = 1,
    .filter.requantization.bias = depthwise_6_bias,
    .filter.requantization.multiplier = depthwise_6_multiplier,
    .filter.requantization.shift = depthwise_6_shift,
    .filter.requantization.output_range = {1, -128, 127},
    .filter.requantization.is_wide = false,
    .filter.requantization.needs_clamp = false,
    .filter.requantization.simd_shifts = depthwise_6_simd_shifts,
    .filter.requantization.lane_factors = depthwise_6_lane_factors,
    .weights = depthwise_6_weights,
    .weight_stride_bytes = 16,
    .kernel_width = 1,
    .dilation_bytes = 16,
};

/* block1.body.mix: 8 x 1 x 16 */
static const int32_t conv_7_bias[] TINYML_ALIGNED TINYML_HOT = {
    -2232, 14483, -7329, 9564, 733, 8538, 4753, -2461, 8678, 11243, 6871, 1310, -18554, 16370, 6315,
    30760
};
static const int32_t conv_7_multiplier[] TINYML_ALIGNED TINYML_HOT = {
    1218916595, 1870342042, 1261686227, 1651943345, 1281714792, 1420353828, 1958924327, 1711922641,
    1228770402, 1255976804, 1742615368, 1575045804, 1617166535, 1243374378, 1467305506, 1255848691
};
static const int8_t conv_7_shift[] TINYML_ALIGNED TINYML_HOT = {
    -6, -7, -7, -6, -6, -7, -7, -6, -6, -6, -7, -6, -7, -6, -6, -6
};
static const int8_t conv_7_simd_shifts[] TINYML_ALIGNED TINYML_HOT = {
    5
};
static const uint8_t conv_7_lane_factors[] TINYML_ALIGNED TINYML_HOT = {
    128, 64, 64, 128, 128, 64, 64, 128, 128, 128, 64, 128, 64, 128, 128, 128
};
static const int8_t conv_7_weights[] TINYML_ALIGNED TINYML_HOT = {
    -43, -111, 105, -15, -24, 55, 44, 33, -5, -26, -15, -127, -108, -56, 8, -80, 2, 58, -46, 8, 1,
    -44, 36, 34, 7, 48, -11, 7, 71, 40, -8, -7, -58, 56, 26, 4, 65, -30, -3, -5, -20, -52, -44, -88,
    -127, 39, -12, 63, -56, 127, 100, -8, 29, -4, 84, -6, -3, -86, -35, -22, 74, -23, -22, 13, -6,
    -38, 102, 127, -6, 107, 62, 110, 97, -13, 127, -27, -9, 60, -21, 51, 7, -39, -90, -12, -45,
    -121, -6, 33, -1, -38, -41, 4, -29, 30, -24, 68, 66, 13, -109, 6, 70, -66, 5, 3, 19, 24, 16, 50,
    29, 40, -12, 22, 68, -26, -127, 38, 127, 127, 86, 29, -8, -108, 113, -38, 26, 2, 127, 22, 23,
    16, -81, 5, 66, 22, 23, -20, 2, -17, 8, -9, -21, 120, 40, 24, -45, 116, 50, 10, 32, -60, 42, 21,
    49, 68, 30, -39, 14, -2, 31, 29, -127, 78, 121, -35, -43, 95, 2, -32, 3, 127, -101, 61, -75,
    -71, -79, 127, -34, 18, 90, -10, -24, 11, -36, 48, -24, -98, -16, -51, 24, -50, 38, -21, 5, 43,
    26, 10, -7, -15, -34, 37, -12, -32, -12, -20, -57, 56, -32, 13, -69, -43, 62, -17, 41, -7, -127,
    127, 15, -47, -34, -90, 99, -71, -54, -49, 16, -38, -89, -48, 13, -54, 38, 25, -127, -101, 68,
    4, -120, -127, 6, -32, -4, -55, 55, 0, 58, 25, 112, -23, -11, -44, -27, 99, -25, -52, -61, 14,
    0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0
};
static const tinyml_conv conv_7 TINYML_HOT = {
    .filter.input = {544, 16, 1, 2147483647, 0, 1, 1, 1},
    .filter.output = {560, 16, 1, 2147483647, 0, 1, 1, 1},
    .filter.position_count = 1,
    .filter.channel_count = 16,
    .filter.group_count = 1,
    .filter.input_stride_bytes = 0,
    .filter.scratch_offset = 0,
    .filter.accumulator_offset = 0,
    .filter.batch_size = 1,
    .filter.requantization.bias = conv_7_bias,
    .filter.requantization.multiplier = conv_7_multiplier,
    .filter.requantization.shift = conv_7_shift,
    .filter.requantization.output_range = {9, -128, 127},
    .filter.requantization.is_wide = false,
    .filter.requantization.needs_clamp = false,
    .filter.requantization.simd_shifts = conv_7_simd_shifts,
    .filter.requantization.lane_factors = conv_7_lane_factors,
    .weights = conv_7_weights,
    .patch_bytes = 16,
    .chunk_bytes = 0,
    .chunk_count = 0,
    .interleave_count = 0,
    .use_zip = false,
};

/* block1.add: 8 x 1 x 16 */
static const int16_t add_8_affine_terms[] TINYML_ALIGNED TINYML_HOT = {
    3889, 3889, 3889, 3889, 3889, 3889, 3889, 3889, -20619, -20619, -20619, -20619, -20619, -20619,
    -20619, -20619, 24989, 24989, 24989, 24989, 24989, 24989, 24989, 24989, 19656, 19656, 19656,
    19656, 19656, 19656, 19656, 19656, 10630, 10630, 10630, 10630, 10630, 10630, 10630, 10630, 7072,
    7072, 7072, 7072, 7072, 7072, 7072, 7072
};
static const tinyml_add add_8 TINYML_HOT = {
    .input = {560, 16, 1, 2147483647, 0, 1, 1, 1},
    .second_input = {416, 16, 3, 2147483647, 1, 1, 1, 1},
    .output = {464, 16, 3, 2147483647, 0, 1, 1, 1},
    .row_bytes = 16,
    .scales = {{1073741824, 0}, {1161325123, -1}, {1288179505, -18}},
    .zero_points = {9, -128},
    .output_range = {-128, -128, 127},
    .affine_shift = 14,
    .correction_count = 0,
    .affine_terms = add_8_affine_terms,
};

/* block2.body.time: 6 x 1 x 16 */
static const int32_t depthwise_9_bias[] TINYML_ALIGNED TINYML_HOT = {
    35055, -3507, 59053, 7585, 9879, 12327, 36902, 29638, -18462, 34260, 1148, 10505, 1903, -11195,
    52165, -33411
};
static const int32_t depthwise_9_multiplier[] TINYML_ALIGNED TINYML_HOT = {
    1471835221, 2017862995, 1900310809, 2057246555, 1192984700, 1327333734, 1716939105, 1822677862,
    1387840934, 1587499654, 1323497949, 1994027795, 1494990385, 1341495004, 1079983448, 1587925505
};
static const int8_t depthwise_9_shift[] TINYML_ALIGNED TINYML_HOT = {
    -8, -8, -9, -7, -7, -8, -8, -8, -7, -8, -7, -8, -7, -7, -8, -8
};
static const int8_t depthwise_9_simd_shifts[] TINYML_ALIGNED TINYML_HOT = {
    6
};
static const uint8_t depthwise_9_lane_factors[] TINYML_ALIGNED TINYML_HOT = {
    64, 64, 32, 128, 128, 64, 64, 64, 128, 64, 128, 64, 128, 128, 64, 64
};
static const int8_t depthwise_9_weights[] TINYML_ALIGNED TINYML_HOT = {
    120, 115, 127, -66, -67, -120, 19, 72, -127, -13, 96, 24, 127, 88, 127, -43, -15, 49, 103, 53,
    30, 64, 127, -51, -64, 127, 94, 66, -7, -55, 60, -69, 127, -127, 75, 127, 127, 127, 91, 127,
    -51, 95, -127, 127, -3, -127, 79, -127, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0,
    0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0
};
static const tinyml_depthwise depthwise_9 TINYML_HOT = {
    .filter.input = {464, 16, 3, 2147483647, 0, 1, 3, 1},
    .filter.output = {576, 16, 1, 2147483647, 0, 1, 1, 1},
    .filter.position_count = 1,
    .filter.channel_count = 16,
    .filter.group_count = 1,
    .filter.input_stride_bytes = 16,
    .filter.scratch_offset = 0,
    .filter.accumulator_offset = 16,
    .filter.batch_size = 1,
    .filter.requantization.bias = depthwise_9_bias,
    .filter.requantization.multiplier = depthwise_9_multiplier,
    .filter.requantization.shift = depthwise_9_shift,
    .filter.requantization.output_range = {-17, -128, 127},
    .filter.requantization.is_wide = false,
    .filter.requantization.needs_clamp = false,
    .filter.requantization.simd_shifts = depthwise_9_simd_shifts,
    .filter.requantization.lane_factors = depthwise_9_lane_factors,
    .weights = depthwise_9_weights,
    .weight_stride_bytes = 16,
    .kernel_width = 1,
    .dilation_bytes = 16,
};

/* block2.body.mix: 6 x 1 x 16 */
static const int32_t conv_10_bias[] TINYML_ALIGNED TINYML_HOT = {
    -82, 4875, -11475, 10549, 5941, 725, -5601, -6344, 11671, 3832, 8810, 8093, 3851, -381, -9887,
    4242
};
static const int32_t conv_10_multiplier[] TINYML_ALIGNED TINYML_HOT = {
    1780287611, 1587696317, 1260746127, 1201839659, 1496554778, 1288032485, 2032381148, 1662977763,
    1222700573, 1444336511, 1403125031, 1705701234, 1384652529, 1244072096, 2036217644, 1533863781
};
static const int8_t conv_10_shift[] TINYML_ALIGNED TINYML_HOT = {
    -7, -7, -6, -6, -7, -7, -7, -6, -7, -7, -7, -7, -7, -7, -7, -7
};
static const int8_t conv_10_simd_shifts[] TINYML_ALIGNED TINYML_HOT = {
    5
};
static const uint8_t conv_10_lane_factors[] TINYML_ALIGNED TINYML_HOT = {
    64, 64, 128, 128, 64, 64, 64, 128, 64, 64, 64, 64, 64, 64, 64, 64
};
static const int8_t conv_10_weights[] TINYML_ALIGNED TINYML_HOT = {
    95, -67, 48, -127, 35, -4, -11, -9, -45, -15, 83, -34, -63, -23, 43, -118, 42, -14, -16, 4, -37,
    -16, -9, -20, -38, -127, -38, -6, 12, -31, 77, 10, 16, -45, -17, -76, -127, 57, -43, 38, 102,
    38, 13, -5, 127, -112, 89, -37, 127, -44, -16, 65, -113, -14, 43, 8, -25, 33, 0, -74, -51, -70,
    -46, -22, -32, -69, -9, -126, -64, -47, 35, -11, -51, 35, -111, -127, -33, -8, 48, 24, -13, -6,
    -21, -14, -31, 120, 42, 35, -10, 24, -49, 17, 24, -41, 35, 37, -68, -127, -20, -85, -113, 98,
    127, -2, -127, -13, -108, -107, -120, -127, 52, -112, 9, -13, 37, -24, -68, -45, 39, 127, -45,
    -53, 31, -59, 72, 125, 127, -119, 39, -15, -15, 39, 21, 79, 36, -23, 50, -106, 22, -72, -62,
    -12, -22, -53, -15, -11, 18, -14, -51, -8, -41, -40, 15, 27, -100, 48, -30, -87, 17, 116, -74,
    -14, -34, -6, 4, 82, 23, 29, 45, 48, 31, 61, -2, -18, -21, -3, -3, -22, -33, 7, -47, 36, -48,
    -1, -27, 2, 4, -46, -16, -92, -4, -64, -1, -27, -11, -48, -56, -61, -44, -34, 83, 27, -35, 29,
    -24, 28, 22, -127, -16, -8, -22, 55, 99, 21, 34, -36, -41, 27, 110, 122, 18, 38, 49, -39, 120,
    -85, -40, 5, 64, -127, -83, -9, -55, -63, 43, 6, -61, -31, 99, -106, 48, -45, -127, 1, 47, -52,
    -67, 30, 98, 10, 127, -26, 79, -15, 20, 42, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0,
    0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0
};
static const tinyml_conv conv_10 TINYML_HOT = {
    .filter.input = {576, 16, 1, 2147483647, 0, 1, 1, 1},
    .filter.output = {592, 16, 1, 2147483647, 0, 1, 1, 1},
    .filter.position_count = 1,
    .filter.channel_count = 16,
    .filter.group_count = 1,
    .filter.input_stride_bytes = 0,
    .filter.scratch_offset = 0,
    .filter.accumulator_offset = 0,
    .filter.batch_size = 1,
    .filter.requantization.bias = conv_10_bias,
    .filter.requantization.multiplier = conv_10_multiplier,
    .filter.requantization.shift = conv_10_shift,
    .filter.requantization.output_range = {9, -128, 127},
    .filter.requantization.is_wide = false,
    .filter.requantization.needs_clamp = false,
    .filter.requantization.simd_shifts = conv_10_simd_shifts,
    .filter.requantization.lane_factors = conv_10_lane_factors,
    .weights = conv_10_weights,
    .patch_bytes = 16,
    .chunk_bytes = 0,
    .chunk_count = 0,
    .interleave_count = 0,
    .use_zip = false,
};

/* block2.add: 6 x 1 x 16 */
static const int16_t add_11_affine_terms[] TINYML_ALIGNED TINYML_HOT = {
    28533, 28533, 28533, 28533, 28533, 28533, 28533, 28533, 8844, 8844, 8844, 8844, 8844, 8844,
    8844, 8844, 17227, 17227, 17227, 17227, 17227, 17227, 17227, 17227, 15223, 15223, 15223, 15223,
    15223, 15223, 15223, 15223, 11748, 11748, 11748, 11748, 11748, 11748, 11748, 11748, 5642, 5642,
    5642, 5642, 5642, 5642, 5642, 5642
};
static const tinyml_add add_11 TINYML_HOT = {
    .input = {592, 16, 1, 2147483647, 0, 1, 1, 1},
    .second_input = {464, 16, 3, 2147483647, 1, 1, 1, 1},
    .output = {128, 16, 6, 2147483647, 0, 1, 1, 1},
    .row_bytes = 16,
    .scales = {{1073741824, 0}, {1657242736, -1}, {1995366123, -19}},
    .zero_points = {9, -128},
    .output_range = {-128, -128, 127},
    .affine_shift = 14,
    .correction_count = 0,
    .affine_terms = add_11_affine_terms,
};

/* pool: 1 x 1 x 16 */
static const tinyml_pool pool_12 TINYML_HOT = {
    .input = {128, 16, 6, 2147483647, 0, 1, 6, 1},
    .output = {608, 16, 1, 2147483647, 0, 1, 1, 1},
    .position_count = 1,
    .position_bytes = 16,
    .kernel_width = 1,
    .stride = 1,
    .scratch_offset = 0,
    .left_padding = 0,
    .input_width = 1,
};

/* logits: 1 x 1 x 4 */
static const int32_t conv_13_bias[] TINYML_ALIGNED TINYML_HOT = {
    -23362, -26097, -14511, 3174, -56832, -56832, -56832, -56832, -56832, -56832, -56832, -56832,
    -56832, -56832, -56832, -56832
};
static const int32_t conv_13_multiplier[] TINYML_ALIGNED TINYML_HOT = {
    1511846852, 1084849166, 1272122173, 1197692201, 1073741824, 1073741824, 1073741824, 1073741824,
    1073741824, 1073741824, 1073741824, 1073741824, 1073741824, 1073741824, 1073741824, 1073741824
};
static const int8_t conv_13_shift[] TINYML_ALIGNED TINYML_HOT = {
    -8, -8, -9, -8, -8, -8, -8, -8, -8, -8, -8, -8, -8, -8, -8, -8
};
static const int8_t conv_13_simd_shifts[] TINYML_ALIGNED TINYML_HOT = {
    7
};
static const uint8_t conv_13_lane_factors[] TINYML_ALIGNED TINYML_HOT = {
    128, 128, 64, 128, 128, 128, 128, 128, 128, 128, 128, 128, 128, 128, 128, 128
};
static const int8_t conv_13_weights[] TINYML_ALIGNED TINYML_HOT = {
    -82, 59, -75, -123, 127, -56, -34, -36, 33, -54, -55, -72, 38, 84, -25, 38, 46, -57, -76, 25,
    73, 0, 47, -32, -77, -75, 107, -2, -127, -41, 92, -84, -74, 88, 113, -5, -99, 38, 53, -58, -52,
    98, -55, 39, -88, -32, -127, 127, 47, -41, -50, 25, -56, -98, -92, 127, 52, 30, 74, 28, 65, 40,
    -39, -41, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0,
    0, 0, 0
};
static const tinyml_conv conv_13 TINYML_HOT = {
    .filter.input = {608, 16, 1, 2147483647, 0, 1, 1, 1},
    .filter.output = {624, 16, 1, 2147483647, 0, 1, 1, 1},
    .filter.position_count = 1,
    .filter.channel_count = 4,
    .filter.group_count = 1,
    .filter.input_stride_bytes = 0,
    .filter.scratch_offset = 0,
    .filter.accumulator_offset = 0,
    .filter.batch_size = 1,
    .filter.requantization.bias = conv_13_bias,
    .filter.requantization.multiplier = conv_13_multiplier,
    .filter.requantization.shift = conv_13_shift,
    .filter.requantization.output_range = {-17, -128, 127},
    .filter.requantization.is_wide = false,
    .filter.requantization.needs_clamp = false,
    .filter.requantization.simd_shifts = conv_13_simd_shifts,
    .filter.requantization.lane_factors = conv_13_lane_factors,
    .weights = conv_13_weights,
    .patch_bytes = 16,
    .chunk_bytes = 0,
    .chunk_count = 0,
    .interleave_count = 0,
    .use_zip = false,
};

/* output: 1 x 1 x 4 */
static const tinyml_copy copy_14 TINYML_HOT = {
    .input = {624, 16, 1, 2147483647, 0, 1, 1, 1},
    .output = {0, 4, 1, 2147483647, 0, 1, 1, 1},
    .run_count = 1,
    .run_bytes = 4,
    .source_stride_bytes = 16,
    .destination_stride_bytes = 4,
    .tap_stride_bytes = 4,
};
