//! What a tool does once the gate has let a call through.

mod command;
mod http;
mod job;
mod mock;
mod multipart;
mod response;
mod variables;

pub use self::command::{CommandTool, process_details, process_environment};
pub use self::http::{HttpPool, HttpTool};
pub use self::job::{Backend, Job, Preview, ToolExit};
pub use self::mock::{Mock, MockOutput, NO_MOCK_OUTPUT};
pub use self::variables::{TOOLS_DIR, is_machine_variable, look_up, variable_details};
