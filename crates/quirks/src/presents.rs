//! Lets a benchmark see the frames of a program that reports none.

use std::time::{SystemTime, UNIX_EPOCH};

use vulkanalia::vk;

use crate::loader::{device_of, hooks};
use crate::{Quirk, log};

pub fn hook(name: &str) -> Option<*const ()> {
    let hook = hooks! { name; "QueuePresent" => present, };
    hook.filter(|_| Quirk::LoggedPresents.is_on())
}

unsafe extern "system" fn present(queue: vk::Queue, info: *const vk::PresentInfoKHR) -> vk::Result {
    let result = (device_of(queue).next.queue_present_khr)(queue, info);
    log::line(format!("present {}", SystemTime::now().duration_since(UNIX_EPOCH).unwrap().as_nanos()));
    result
}
