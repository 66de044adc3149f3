# Four detectors of three tasks. `sensor` is `motion` with unusual labels and no gyroscope.
microphone:
  - platform: replay
    is_idle: return replay::are_idle(id(kws), id(strict_kws), id(imu), id(accelerometer));

kws_detector:
  - id: kws
    on_detection:
      - lambda: replay::record("kws started", label, score);
      - lambda: if (id(stops_on_detection)) id(kws).stop();
    on_detection_end:
      - class: no
        then:
          - lambda: replay::record("kws ended", label, score, duration_ms);
  - id: strict_kws
    auto_start: false
    buffer_duration: 60s
    thresholds:
      - class: yes
        threshold: 100%
    on_detection:
      - lambda: replay::record("strict_kws", label);

motion_detector:
  id: imu
  sensors:
    - {channel: gyro_z, sensor: gz}
    - {channel: gyro_y, sensor: gy}
    - {channel: gyro_x, sensor: gx, unit: dps}
    - {channel: acc_z, sensor: az}
    - {channel: acc_y, sensor: ay}
    - {channel: acc_x, sensor: ax}

sensor_detector:
  id: accelerometer
  sensors:
    - {channel: acc_x, sensor: ax}
    - {channel: acc_y, sensor: ay}
    - {channel: acc_z, sensor: az, timeout: 10s}

globals:
  - {id: stops_on_detection, type: bool}

script:
  - id: record_events
    then:
      - lambda: |-
          const auto create_recorder = [](const char *source) {
            return [source](const auto &event) {
              if (!event.ended) return;
              replay::record(source, event.label, event.start_ms, event.end_ms, event.score);
            };
          };
          id(kws).add_on_event_callback(create_recorder("kws"));
          id(imu).add_on_event_callback(create_recorder("motion"));
          id(accelerometer).add_on_event_callback(create_recorder("sensor"));

button:
  - {platform: template, name: record_events, on_press: [script.execute: record_events]}
  - {platform: template, name: start_kws, on_press: [kws_detector.start: kws]}
  - {platform: template, name: stop_kws, on_press: [kws_detector.stop: kws]}
  - {platform: template, name: start_strict_kws, on_press: [kws_detector.start: strict_kws]}
  - platform: template
    name: stop_sensors
    on_press:
      - motion_detector.stop:
      - sensor_detector.stop:
  - platform: template
    name: stop_on_detection
    on_press:
      - globals.set: {id: stops_on_detection, value: "true"}
  - platform: template
    name: disable_no
    on_press:
      - kws_detector.set_threshold: {id: kws, class: "no", threshold: !lambda return 2;}
      - kws_detector.set_threshold: {id: kws, class: "yes", threshold: !lambda return NAN;}
  - platform: template
    name: get_status
    on_press:
      - if:
          condition:
            kws_detector.is_running: kws
          then:
            - lambda: replay::record("kws status", "running");
          else:
            - lambda: replay::record("kws status", "stopped");
      - lambda: replay::record("motion warning", id(imu).status_has_warning());

binary_sensor:
  - platform: kws_detector
    detector_id: kws
    class: yes
    id: heard_yes_delayed
    on_state:
      - lambda: replay::record("heard_yes_delayed", x);
  - platform: kws_detector
    detector_id: kws
    class: yes
    id: heard_yes
    filters: []
    on_state:
      - lambda: replay::record("heard_yes", x);
  - platform: motion_detector
    class: anomaly
    id: is_anomalous
    on_state_change:
      - lambda: 'replay::record("is_anomalous", x ? *x ? "on" : "off" : "unknown");'

sensor:
  - {platform: template, id: ax, name: ax, unit_of_measurement: m/s², update_interval: never}
  - {platform: template, id: ay, name: ay, unit_of_measurement: m/s², update_interval: never}
  - {platform: template, id: az, name: az, unit_of_measurement: G, update_interval: never}
  - {platform: template, id: gx, name: gx, update_interval: never}
  - {platform: template, id: gy, name: gy, unit_of_measurement: °/s, update_interval: never}
  - {platform: template, id: gz, name: gz, unit_of_measurement: rad/s, update_interval: never}
  - platform: motion_detector
    type: anomaly_score
    id: anomaly_score
    on_value:
      - lambda: replay::record("anomaly_score", x);
  - platform: kws_detector
    detector_id: kws
    type: overrun_count
    id: overrun_count
    update_interval: 1s
    on_value:
      - lambda: replay::record("overrun_count", x);
