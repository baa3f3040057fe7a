# For Home Assistant: copy it to /config/blueprints/automation/edgeface/, and create an automation from it.
blueprint:
  name: edgeface visit notification
  description: >-
    One notification a visit, with that visitor's picture. It gains their name when they are identified,
    and a tap opens the visit on the edgeface page.
  domain: automation
  input:
    notify:
      name: Notification action
      description: Such as notify.mobile_app_your_phone.
      selector:
        text:
    events:
      name: Events
      description: >-
        Add motion for callers who show no face. Choose identified alone to wait for the name, which needs
        enrolled people.
      default: [enter, identified]
      selector:
        select:
          multiple: true
          options: [enter, identified, facing, motion]
    topic:
      name: Topic
      description: For one camera only, put its device_id in place of the +.
      default: edgeface/+/event
      selector:
        text:

mode: queued
max: 100
variables:
  events: !input events
triggers:
  - trigger: mqtt
    topic: !input topic
    qos: 1
conditions:
  # The end of a movement brings its best picture.
  - "{{ trigger.payload_json.event | replace('motion_end', 'motion') in events }}"
actions:
  - variables:
      visit: "{{ trigger.payload_json }}"
      unnamed: {identified: A stranger, motion: Movement, motion_end: Movement}
      is_update: "{{ trigger.payload_json.get('earlier', []) | select('in', events) | list | count > 0 }}"
  - action: !input notify
    data:
      message: >-
        {{ visit.get('name') or unnamed.get(visit.event, 'Someone') }}
        at {{ visit.camera_name }}, {{ visit.time[11:16] }}
      data:
        tag: "edgeface-{{ visit.id }}"
        # Android: wake an idle phone at once, and sound only once a visit.
        priority: high
        ttl: 0
        alert_once: true
        # iOS: update the notification in silence.
        push:
          sound: "{{ 'none' if is_update else 'default' }}"
          interruption-level: "{{ 'passive' if is_update else 'active' }}"
        image: "{{ visit.get('image', '') }}"
        url: "{{ visit.get('url', '') }}"  # iOS
        clickAction: "{{ visit.get('url', '') }}"  # Android
