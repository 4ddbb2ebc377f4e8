package GraphQL::Subgraph;

use v5.36;

use Carp     qw(croak);
use Encode   qw(decode FB_CROAK);
use Exporter qw(import);
use GraphQL::Subgraph::SDL;
use JSON::MaybeXS ();
use List::Util    qw(uniq);
use Module::Load  qw(load);
use Plack::Request;
use Scalar::Util qw(blessed);

our $VERSION   = '0.01';
our @EXPORT_OK = qw(cache_tag in_order invalidate read_sdl);

my $JSON     = JSON::MaybeXS->new(utf8 => 1);
my %DEFAULTS = (
    (map { $_ => undef } qw(sdl schema houtou callback_directory)),
    (map { $_ => {} } qw(root resolvers entities cache_tags topics)),
    engine              => 'Perl',
    context             => sub ($http) { return $http },
    document_cache_size => 256 * 1024,
);

# `extensions` is those of the answer that is being made.
my %current;

sub read_sdl ($path) {
    open my $file, '<:raw', $path or croak "Cannot read $path: $!";
    my $bytes = do { local $/ = undef; <$file> };
    close $file;
    my $sdl = eval { decode('UTF-8', $bytes, FB_CROAK) } // croak "$path is not UTF-8";
    return $sdl =~ s/\A\x{FEFF}//xr;
}

sub in_order ($representations, $rows, @fields) {
    my $key_of = sub ($hash) { return pack '(w/a)*', map { $_ // q{} } @{$hash}{@fields} };
    my %row    = map { $key_of->($_) => $_ } @{$rows};
    return [ map { $row{ $key_of->($_) } } @{$representations} ];
}

sub cache_tag (@tags) {
    push @{ $current{extensions}{apolloCacheTags} }, map { "$_" } @tags if $current{extensions};
    return;
}

sub invalidate (@requests) {
    croak 'invalidate works only in a resolver' if !$current{extensions};
    push @{ $current{extensions}{invalidation} }, @requests;
    return;
}

sub new ($class, %options) {
    exists $DEFAULTS{$_} or croak "There is no option $_" for sort keys %options;
    my $self = bless { %DEFAULTS, %options }, $class;
    croak 'engine must be Perl or Houtou' if $self->{engine} !~ /\A (?: Perl | Houtou ) \z/x;
    my $sdl = GraphQL::Subgraph::SDL->new($self->{sdl} // croak 'sdl is required');

    my %keyed = map { $_ => { map { $_ => 1 } $sdl->object_types($_) } } $sdl->keyed;
    for my $option (qw(entities cache_tags)) {
        $keyed{$_} or croak "$option names $_, which has no resolvable \@key" for sort keys %{ $self->{$option} };
    }
    my $resolvers = $self->{schema} ? $self->{resolvers} : _with_defaults($sdl, $self->{resolvers});
    my %lookup    = (%{$self}{qw(entities cache_tags schema)}, resolvers => $resolvers, keyed => \%keyed);

    my $engine = "GraphQL::Subgraph::Engine::$self->{engine}";
    load $engine;
    $self->{runner} = $engine->new(
        %{$self}{qw(schema houtou document_cache_size)},
        sdl          => $sdl,
        resolvers    => $resolvers,
        entity_types => [ uniq sort map { keys %{$_} } values %keyed ],
        find         => sub (@arguments) { return _find_entities(\%lookup, @arguments) },
    );
    $self->{takes_uploads} = grep { $_ eq 'Upload' } $sdl->names('scalar');
    $self->_take_subscriptions if defined $self->{callback_directory};
    return $self;
}

sub _with_defaults ($sdl, $given) {
    my $identity  = sub ($value, @) { return $value };
    my $typename  = sub ($value, @) { return $value->{__typename} // die "The value has no __typename.\n" };
    my %resolvers = (
        (map { $_ => { serialize => $identity, parse_value => $_ eq 'Upload' ? \&_upload : $identity } } $sdl->names('scalar')),
        (map { $_ => { resolve_type => $typename } } $sdl->names(qw(interface union))),
    );
    $resolvers{$_} = { %{ $resolvers{$_} // {} }, %{ $given->{$_} } } for keys %{$given};
    return \%resolvers;
}

sub _upload ($value, @) {
    return $value if !defined $value || blessed $value && $value->isa('Plack::Request::Upload');
    die "An Upload must be a file of a multipart request.\n";
}

sub schema ($self) {
    return $self->{runner}->schema;
}

# ---- Entities

# For each representation, gives {type, entity}, {error}, or {} if there is no such entity.
sub _find_entities ($lookup, $representations, $context, $info) {
    my (@found, %positions);
    for my $position (keys @{$representations}) {
        my $representation = $representations->[$position];
        push @{ $positions{ ref $representation eq 'HASH' && $representation->{__typename} || q{} } }, $position;
    }
    for my $name (sort keys %positions) {
        my @positions = @{ $positions{$name} };
        my $batch     = eval { _find_batch($lookup, $name, [ @{$representations}[@positions] ], $context) };
        my $failure   = $@;
        for my $index (keys @positions) {
            $found[ $positions[$index] ] = !$batch
                ? { error => $failure }
                : eval { _describe($lookup, $name, $batch->[$index], $context, $info) } // { error => $@ };
        }
    }
    if ($current{extensions} && %{ $lookup->{cache_tags} }) {
        push @{ $current{extensions}{apolloEntityCacheTags} }, map { $_->{tags} // [] } @found;
    }
    return @found;
}

sub _find_batch ($lookup, $name, $representations, $context) {
    die "\"$name\" is no entity type of this subgraph.\n" if !$lookup->{keyed}{$name};
    my $find     = $lookup->{entities}{$name} or return $representations;
    my $entities = $find->($representations, $context);
    return $entities if ref $entities eq 'ARRAY' && @{$entities} == @{$representations};
    die "The sub for $name must return an array reference with one item for each representation.\n";
}

sub _describe ($lookup, $name, $entity, $context, $info) {
    return {} if !defined $entity;
    return { error => $entity } if blessed $entity && grep { $entity->isa($_) } qw(GraphQL::Error GraphQL::Houtou::Error);
    die "The sub for $name returned \"$entity\" in place of an entity.\n" if !ref $entity;
    my $possible = $lookup->{keyed}{$name};
    my $type     = $possible->{$name} ? $name : _concrete_type($lookup, $name, $entity, $context, $info);
    die "\"$type\" does not implement $name.\n" if !$possible->{$type};
    my $tags = $lookup->{cache_tags}{$type} // $lookup->{cache_tags}{$name};
    return { type => $type, entity => $entity, tags => [ map { "$_" } $tags ? $tags->($entity, $context) : () ] };
}

sub _concrete_type ($lookup, $name, $entity, $context, $info) {
    my $interface = $lookup->{schema} && $lookup->{schema}->name2type->{$name};
    my $resolve   = $interface ? $interface->resolve_type : $lookup->{resolvers}{$name}{resolve_type};
    my $type      = $resolve   ? $resolve->($entity, $context, $info) : $entity->{__typename};
    return blessed $type ? $type->name : $type // q{};
}

# ---- Serving

sub execute ($self, $request, $context = undef) {
    local $current{extensions} = {};
    my $result = $self->{runner}->execute($request, $self->{root}, $context);
    return %{ $current{extensions} } ? { %{$result}, extensions => $current{extensions} } : $result;
}

sub to_app ($self) {
    return sub ($env) {
        my $http    = Plack::Request->new($env);
        my $request = eval { $self->_read($http) } or return _respond(400, _failure($@));
        return _respond(200, $self->_subscribe($request, $http)) if ($env->{HTTP_ACCEPT} // q{}) =~ /callbackSpec="?1[.]0/x;
        return _respond(200, $self->execute($request, scalar $self->{context}->($http)));
    };
}

sub _failure ($message) {
    chomp $message;
    return { errors => [ { message => $message } ] };
}

sub _respond ($status, $result) {
    my $body = $JSON->encode($result);
    return [ $status, [ 'Content-Type' => 'application/json', 'Content-Length' => length $body ], [$body] ];
}

sub _read ($self, $http) {
    my $has_files = ($http->content_type // q{}) =~ m{\A multipart/form-data}xi;
    die "The schema has no scalar Upload, so it takes no multipart request.\n" if $has_files && !$self->{takes_uploads};
    my $request = eval { $JSON->decode($has_files ? $http->body_parameters->{operations} : $http->content) };
    die "POST a GraphQL request as JSON.\n" if ref $request ne 'HASH' || !defined $request->{query} || ref $request->{query};
    die "variables must be an object.\n"    if ref($request->{variables} // {}) ne 'HASH';
    _place_files($request, $http) if $has_files;
    return $request;
}

sub _place_files ($request, $http) {
    my $map = eval { $JSON->decode($http->body_parameters->{map}) };
    die "map must be an object of lists.\n" if ref $map ne 'HASH' || grep { ref ne 'ARRAY' } values %{$map};
    for my $name (sort keys %{$map}) {
        my $file = $http->uploads->{$name} // die "The request lacks the file \"$name\".\n";
        ${ _place($request, $_ // q{}) // die "The path \"$_\" leads to no variable.\n" } = $file for @{ $map->{$name} };
    }
    return;
}

# Follows only what exists, so that a path cannot grow a list.
sub _place ($request, $path) {
    my ($steps) = $path =~ /\A variables [.] (.+)/xs or return;
    my $place   = \$request->{variables};
    for my $step (split /[.]/x, $steps) {
        my $value = ${$place};
        if    (ref $value eq 'HASH' && exists $value->{$step})                        { $place = \$value->{$step} }
        elsif (ref $value eq 'ARRAY' && $step =~ /\A \d+ \z/xa && $step < @{$value}) { $place = \$value->[$step] }
        else                                                                          { return }
    }
    return $place;
}

# ---- Subscriptions

# A subscription is executed like a query. Its root value has a sub, which learns the topic or gives the event.
sub _take_subscriptions ($self) {
    croak 'Houtou does not execute subscriptions' if $self->{engine} eq 'Houtou';
    my $fields = ($self->schema->subscription // croak 'The schema has no subscription type')->fields;
    $fields->{$_} or croak "topics names $_, which is no subscription" for sort keys %{ $self->{topics} };
    for my $name (keys %{$fields}) {
        my $resolve = $fields->{$name}{resolve};
        $fields->{$name}{resolve} = sub ($root, $args, $context, $info) {
            die "Subscribe by the HTTP callback protocol.\n" if ref $root ne 'HASH' || !$root->{__event};
            my $event = $root->{__event}->($name, $args, $context);
            return $resolve ? $resolve->($event, $args, $context, $info) : $event;
        };
    }
    load 'GraphQL::Subgraph::Callbacks';
    $self->{callbacks} = GraphQL::Subgraph::Callbacks->new($self->{callback_directory});
    return;
}

sub _callbacks ($self) {
    return $self->{callbacks} // croak 'Subscriptions need the option callback_directory';
}

sub _subscribe ($self, $request, $http) {
    return _failure('Subscriptions need the option callback_directory.') if !$self->{callbacks};
    my $to = ref $request->{extensions} eq 'HASH' && $request->{extensions}{subscription};
    return _failure('extensions.subscription needs a callbackUrl.') if ref $to ne 'HASH' || !$to->{callbackUrl};

    my $topic;
    my $learn = sub ($name, $args, $context) {
        $topic = $self->{topics}{$name} ? $self->{topics}{$name}->($args, $context) : $name;
        die "The subscription has no topic.\n";
    };
    my $result = $self->{runner}->execute($request, { __event => $learn }, scalar $self->{context}->($http));
    return { errors => $result->{errors} // _failure('This is no subscription.')->{errors} } if !defined $topic;

    my %env = %{ $http->env }{ grep { /\A (?: HTTP_ | REMOTE_ADDR )/x } keys %{ $http->env } };
    return { data => undef } if $self->{callbacks}->add($topic, { request => $request, env => \%env });
    return _failure('The router did not accept a callback.');
}

sub publish ($self, $topic, $event) {
    local $current{extensions} = {};
    return $self->_callbacks->publish($topic, sub ($subscription) {
        my $result = eval {
            my $context = $self->{context}->(Plack::Request->new({ %{ $subscription->{env} } }));
            $self->{runner}->execute($subscription->{request}, { __event => sub { return $event } }, $context);
        };
        return $result // _failure("$@");
    });
}

sub complete ($self, $topic) {
    return $self->_callbacks->complete($topic);
}

sub heartbeat ($self) {
    return $self->_callbacks->heartbeat;
}

sub subscriber_count ($self, $topic = undef) {
    return scalar(() = $self->_callbacks->paths($topic));
}

1;
