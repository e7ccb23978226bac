//! `ask --all`, with two real daemons.

use rumqttc::{Event, MqttOptions, Packet, QoS};

use crate::support::broker::{mosquitto, open_broker};
use crate::support::clips::{self, BALL, BALL_TIME};
use crate::support::{Site, assert_error, assert_near, free_port, offsets};

#[test]
fn a_fleets_answers_are_merged_and_its_silent_devices_listed() {
    let (shop, depot) = (Site::new(), Site::new());
    let (_broker, client, port) = open_broker(&shop, "[cameras.till]\nsource = 'a.mp4'");
    depot.configure_as(
        "depot",
        &format!("mqtt.url = 'mqtt://127.0.0.1:{port}'\ncameras.yard.source = 'a.mp4'"),
    );
    assert_error(&shop.json(&["ask", "--all", BALL, "--timeout", "1s"]).1, "offline", "no device");
    let _daemons = [&shop, &depot].map(|site| {
        clips::write_mp4(&site.path("a.mp4"));
        site.serve()
    });
    for device in ["shop", "depot"] {
        client.wait(&format!("momentd/{device}/status"), |status| status.contains("finished"));
    }

    let (code, all) = shop.json(&["ask", "--all", BALL]);
    let moments = all["moments"].as_array().unwrap();
    let mut devices: Vec<_> = moments.iter().map(|moment| moment["device"].as_str().unwrap()).collect();
    devices.sort_unstable();
    assert!(code == 0 && devices == ["depot", "shop"] && all["complete"] == true, "{all}");
    moments.iter().for_each(|moment| assert_near(offsets(moment), BALL_TIME, 0.5));
    let (_, one) = shop.json(&["ask", "--all", BALL, "--camera", "yard"]);
    assert!(one["moments"][0]["device"] == "depot" && one["complete"] == true, "{one}");

    client.publish("momentd/away/availability", b"offline", &["-r"]);
    client.publish("momentd/hung/availability", b"online", &["-r"]);
    let (code, all) = shop.json(&["ask", "--all", "a yellow bus", "--timeout", "8s"]);
    assert!(code == 1 && all["complete"] == false, "{all}");
    let silent =
        |index: usize| [&all["unanswered"][index]["device"], &all["unanswered"][index]["error"]["code"]];
    assert_eq!([silent(0), silent(1)], [["away", "offline"], ["hung", "timeout"]]);
}

#[test]
fn more_devices_than_the_broker_queues_messages_for_are_all_accounted_for() {
    const DEVICES: usize = 1100;
    let (site, port) = (Site::new(), free_port());
    site.configure(&format!("mqtt.url = 'mqtt://127.0.0.1:{port}'"));
    // That is Mosquitto's default.
    let _broker = mosquitto(&site, port, "allow_anonymous true\nmax_queued_messages 1000");
    let (client, mut connection) =
        rumqttc::Client::new(MqttOptions::new("devices", "127.0.0.1", port), DEVICES);
    for number in 0..DEVICES {
        client.publish(format!("momentd/d{number}/availability"), QoS::AtLeastOnce, true, "offline").unwrap();
    }
    let events = connection.iter().map(Result::unwrap);
    events.filter(|event| matches!(event, Event::Incoming(Packet::PubAck(_)))).nth(DEVICES - 1).unwrap();

    let (_, all) = site.json(&["ask", "--all", BALL]);
    assert_eq!(all["unanswered"].as_array().unwrap().len(), DEVICES);
}
