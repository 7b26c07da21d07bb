CREATE FUNCTION public.audit_refuse() RETURNS trigger
    LANGUAGE plpgsql
    AS $$ BEGIN RAISE EXCEPTION 'the audit trail is append-only' USING ERRCODE = 'integrity_constraint_violation'; END $$;
CREATE TABLE public.alarm_events (
    id bigint NOT NULL,
    "time" double precision NOT NULL,
    alarm text NOT NULL,
    event text NOT NULL,
    who text,
    reason text,
    listed boolean NOT NULL,
    state text NOT NULL
);
CREATE SEQUENCE public.alarm_events_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
ALTER SEQUENCE public.alarm_events_id_seq OWNED BY public.alarm_events.id;
CREATE TABLE public.alembic_version (
    version_num character varying(32) NOT NULL
);
CREATE TABLE public.audit (
    id bigint NOT NULL,
    "time" double precision NOT NULL,
    who text NOT NULL,
    action text NOT NULL,
    subject text NOT NULL,
    old text,
    new text,
    reason text,
    hash text NOT NULL
);
CREATE TABLE public.axes (
    key text NOT NULL,
    unit text NOT NULL,
    points bytea NOT NULL
);
CREATE TABLE public.batches (
    id bigint NOT NULL,
    line text NOT NULL,
    name text NOT NULL,
    start double precision NOT NULL,
    start_seen boolean NOT NULL,
    "end" double precision
);
CREATE SEQUENCE public.batches_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
ALTER SEQUENCE public.batches_id_seq OWNED BY public.batches.id;
CREATE TABLE public.lab_results (
    id bigint NOT NULL,
    sample bigint NOT NULL,
    output text NOT NULL,
    value double precision,
    unit text,
    reason text,
    who text NOT NULL,
    entered double precision NOT NULL
);
CREATE SEQUENCE public.lab_results_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
ALTER SEQUENCE public.lab_results_id_seq OWNED BY public.lab_results.id;
CREATE TABLE public.lab_samples (
    id bigint NOT NULL,
    line text NOT NULL,
    label text NOT NULL,
    drawn double precision NOT NULL,
    batch text,
    phase text,
    max_age double precision NOT NULL,
    who text NOT NULL
);
CREATE SEQUENCE public.lab_samples_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
ALTER SEQUENCE public.lab_samples_id_seq OWNED BY public.lab_samples.id;
CREATE TABLE public.leases (
    line text NOT NULL,
    holder text NOT NULL,
    expires double precision NOT NULL,
    wanted double precision NOT NULL
);
CREATE TABLE public.model_files (
    id text NOT NULL,
    checksum text NOT NULL,
    content bytea NOT NULL
);
CREATE TABLE public.model_steps (
    id bigint NOT NULL,
    name text NOT NULL,
    model_id text NOT NULL,
    action text NOT NULL,
    who text NOT NULL,
    "time" double precision NOT NULL,
    reason text,
    at_batch_end boolean NOT NULL
);
CREATE SEQUENCE public.model_steps_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
ALTER SEQUENCE public.model_steps_id_seq OWNED BY public.model_steps.id;
CREATE TABLE public.phases (
    id bigint NOT NULL,
    line text NOT NULL,
    batch text,
    phase text,
    start double precision NOT NULL
);
CREATE SEQUENCE public.phases_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
ALTER SEQUENCE public.phases_id_seq OWNED BY public.phases.id;
CREATE TABLE public.predictions (
    id bigint NOT NULL,
    line text NOT NULL,
    output text NOT NULL,
    at double precision NOT NULL,
    "time" double precision,
    batch text,
    phase text,
    status text NOT NULL,
    reason text,
    unit text,
    model text,
    model_id text,
    value double precision,
    estimate double precision,
    lower double precision,
    upper double precision,
    t2 double precision,
    t2_limit double precision,
    q double precision,
    q_limit double precision,
    input_check double precision,
    "position" integer NOT NULL,
    skipped text,
    snapshot bigint
);
CREATE SEQUENCE public.predictions_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
ALTER SEQUENCE public.predictions_id_seq OWNED BY public.predictions.id;
CREATE TABLE public.recorders (
    key text NOT NULL,
    written bigint NOT NULL
);
CREATE TABLE public.sessions (
    digest text NOT NULL,
    name text NOT NULL,
    expires double precision NOT NULL
);
CREATE TABLE public.snapshots (
    key bigint NOT NULL,
    line text NOT NULL,
    "time" double precision NOT NULL,
    batch text,
    phase text,
    tags text NOT NULL,
    spectrum bytea,
    axis text,
    signal text,
    averaged integer,
    mean bytea,
    mean_axis text,
    mean_signal text
);
CREATE TABLE public.tokens (
    name text NOT NULL,
    digest text NOT NULL,
    role text NOT NULL,
    created double precision NOT NULL,
    revoked double precision
);
CREATE TABLE public.users (
    name text NOT NULL,
    role text NOT NULL,
    password_hash text NOT NULL,
    disabled boolean NOT NULL,
    created double precision NOT NULL
);
CREATE TABLE public.verdicts (
    id bigint NOT NULL,
    run bigint NOT NULL,
    verdict text NOT NULL,
    course text
);
CREATE SEQUENCE public.verdicts_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
ALTER SEQUENCE public.verdicts_id_seq OWNED BY public.verdicts.id;
ALTER TABLE ONLY public.alarm_events ALTER COLUMN id SET DEFAULT nextval('public.alarm_events_id_seq'::regclass);
ALTER TABLE ONLY public.batches ALTER COLUMN id SET DEFAULT nextval('public.batches_id_seq'::regclass);
ALTER TABLE ONLY public.lab_results ALTER COLUMN id SET DEFAULT nextval('public.lab_results_id_seq'::regclass);
ALTER TABLE ONLY public.lab_samples ALTER COLUMN id SET DEFAULT nextval('public.lab_samples_id_seq'::regclass);
ALTER TABLE ONLY public.model_steps ALTER COLUMN id SET DEFAULT nextval('public.model_steps_id_seq'::regclass);
ALTER TABLE ONLY public.phases ALTER COLUMN id SET DEFAULT nextval('public.phases_id_seq'::regclass);
ALTER TABLE ONLY public.predictions ALTER COLUMN id SET DEFAULT nextval('public.predictions_id_seq'::regclass);
ALTER TABLE ONLY public.verdicts ALTER COLUMN id SET DEFAULT nextval('public.verdicts_id_seq'::regclass);
ALTER TABLE ONLY public.alembic_version
    ADD CONSTRAINT alembic_version_pkc PRIMARY KEY (version_num);
ALTER TABLE ONLY public.alarm_events
    ADD CONSTRAINT pk_alarm_events PRIMARY KEY (id);
ALTER TABLE ONLY public.audit
    ADD CONSTRAINT pk_audit PRIMARY KEY (id);
ALTER TABLE ONLY public.axes
    ADD CONSTRAINT pk_axes PRIMARY KEY (key);
ALTER TABLE ONLY public.batches
    ADD CONSTRAINT pk_batches PRIMARY KEY (id);
ALTER TABLE ONLY public.lab_results
    ADD CONSTRAINT pk_lab_results PRIMARY KEY (id);
ALTER TABLE ONLY public.lab_samples
    ADD CONSTRAINT pk_lab_samples PRIMARY KEY (id);
ALTER TABLE ONLY public.leases
    ADD CONSTRAINT pk_leases PRIMARY KEY (line);
ALTER TABLE ONLY public.model_files
    ADD CONSTRAINT pk_model_files PRIMARY KEY (id);
ALTER TABLE ONLY public.model_steps
    ADD CONSTRAINT pk_model_steps PRIMARY KEY (id);
ALTER TABLE ONLY public.phases
    ADD CONSTRAINT pk_phases PRIMARY KEY (id);
ALTER TABLE ONLY public.predictions
    ADD CONSTRAINT pk_predictions PRIMARY KEY (id);
ALTER TABLE ONLY public.recorders
    ADD CONSTRAINT pk_recorders PRIMARY KEY (key);
ALTER TABLE ONLY public.sessions
    ADD CONSTRAINT pk_sessions PRIMARY KEY (digest);
ALTER TABLE ONLY public.snapshots
    ADD CONSTRAINT pk_snapshots PRIMARY KEY (key);
ALTER TABLE ONLY public.tokens
    ADD CONSTRAINT pk_tokens PRIMARY KEY (name);
ALTER TABLE ONLY public.users
    ADD CONSTRAINT pk_users PRIMARY KEY (name);
ALTER TABLE ONLY public.verdicts
    ADD CONSTRAINT pk_verdicts PRIMARY KEY (id);
ALTER TABLE ONLY public.lab_samples
    ADD CONSTRAINT uq_lab_samples_line_label UNIQUE (line, label);
ALTER TABLE ONLY public.tokens
    ADD CONSTRAINT uq_tokens_digest UNIQUE (digest);
CREATE INDEX ix_alarm_events_alarm_id ON public.alarm_events USING btree (alarm, id);
CREATE INDEX ix_audit_action ON public.audit USING btree (action);
CREATE INDEX ix_batches_line_name ON public.batches USING btree (line, name);
CREATE INDEX ix_batches_line_start ON public.batches USING btree (line, start);
CREATE INDEX ix_lab_results_sample_output_id ON public.lab_results USING btree (sample, output, id);
CREATE INDEX ix_lab_samples_line_batch ON public.lab_samples USING btree (line, batch);
CREATE INDEX ix_lab_samples_line_drawn ON public.lab_samples USING btree (line, drawn);
CREATE INDEX ix_model_steps_name_id ON public.model_steps USING btree (name, id);
CREATE INDEX ix_phases_line_start ON public.phases USING btree (line, start);
CREATE INDEX ix_predictions_line_batch_output_at_id ON public.predictions USING btree (line, batch, output, at, id);
CREATE INDEX ix_predictions_line_output_at_id ON public.predictions USING btree (line, output, at, id);
CREATE INDEX ix_snapshots_line_batch_time ON public.snapshots USING btree (line, batch, "time");
CREATE INDEX ix_snapshots_line_time ON public.snapshots USING btree (line, "time");
CREATE INDEX ix_verdicts_run ON public.verdicts USING btree (run);
CREATE TRIGGER audit_append_only BEFORE DELETE OR UPDATE OR TRUNCATE ON public.audit FOR EACH STATEMENT EXECUTE FUNCTION public.audit_refuse();
ALTER TABLE ONLY public.lab_results
    ADD CONSTRAINT fk_lab_results_sample FOREIGN KEY (sample) REFERENCES public.lab_samples(id);
ALTER TABLE ONLY public.model_steps
    ADD CONSTRAINT fk_model_steps_model_id FOREIGN KEY (model_id) REFERENCES public.model_files(id);
ALTER TABLE ONLY public.sessions
    ADD CONSTRAINT fk_sessions_name FOREIGN KEY (name) REFERENCES public.users(name);
